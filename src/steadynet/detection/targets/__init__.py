"""The detectors of wrong targets and wrong labels."""
