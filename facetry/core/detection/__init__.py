"""Object detection by least squares, in two stages, on two kinds of channels.

    step        shared                     `gradients`                      `neural`
    channels    `pyramid`                  histograms, at every scale       a network's tokens, at one
    propose     `template`                 the peaks of a template's scan   the peaks and blobs of maps
    refine      `second_stage`, `ridge`    on a finer `window`              on a window of the maps
    suppress    `boxes`                    NMS                              NMS, voting and decay
    score       `calibration`              of each label                    of any label, times a classifier's share
    rank        `detector`

`training` fits both stages to `scene`s on gradients, and on tokens too where those fall short. Either way, detections
out of fold (`near_duplicates`, `evaluation`) calibrate the scores, and make each label's `choice` of channels.
"""
