"""People, their poses and their actions, after Thurau and Hlaváč, "Pose primitive based human action recognition in
videos or still images" (CVPR 2008).

A query, which `recogniser.Recogniser` runs:

1. Locate and describe, by one of two `encoder`s. In a clip, `people.tracking` links the people into tracks.
   - `gradient_encoder`: each person gets an anchor (`people/`), a box of fixed aspect ratio that is as tall as they are
     upright. The window around it becomes histograms of oriented gradients (HOG). They are encoded against an NMF basis
     of poses and one of backgrounds at once (`bases`), and the pose coefficients give the descriptor.
   - `neural/`: the network's patches that show a person form regions, whose pooled features give the descriptor.
2. Classify (`classifier`). An RBF network, whose centres are the pose primitives, maps a descriptor to action scores
   and to the person's tight box. In a clip, a second network scores how descriptors and anchors change over time
   (`motion`), and `timeline` cuts a track into runs. `familiarity` tells whether the action was taught at all.
   A model of gradients also asks that of `motion_energy`.

Training:

1. `training.gradients` and `training.patches` each fit an encoder to the `footage.Example`s, and describe their people.
   The first learns from `training.builder`'s tracklets, with `training.pseudo_labels` where there are no boxes.
2. `training.networks` fits the classifier to those descriptors, and `training.selection` chooses between the two.
3. `training.validation` repeats both steps with each group left out.

With `paper`, people are located by the ratio of the two reconstructions, primitives are assigned hard, and there is no
augmentation or motion network. Boxes are rows of (x, y, width, height), and windows are grey levels from 0 to 1.
"""
