"""The shipped model, which reads its context by regressions that are solved anew at every noise level."""
