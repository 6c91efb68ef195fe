"""The two stages on gradient channels: a sliding window with a separable template for each label.

Detecting (`detector`): all templates `scan` the same channels, by `correlation`. A label's peaks are its proposals,
which its second stage moves and verifies (`class_detector`).

Training (`trainer`): each label's boxes give its scan `geometry`, `sampling` cuts its windows, and `class_trainer` fits
the template, with hard negative mining, and the `verifier`.
"""
