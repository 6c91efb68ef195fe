"""The two stages on a network's patch tokens, for objects that no rigid template of gradients fits.

An image's `tokens` are regressed to a few `maps`, whose peaks and blobs are proposals. The `refiner` moves and verifies
each by its window of those maps, with or without gradient channels, `familiarity` doubts what is new, and the
`classifier` names the rest (`detector`). All labels share all but that last step. Boxes are in patches throughout.

Training (`trainer`) fits each step by ridge regression on augmented `views`, from the out-of-fold output of the last.
"""
