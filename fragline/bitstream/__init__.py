"""As much of the codecs' own syntax as it takes to frame samples without a decoder."""
