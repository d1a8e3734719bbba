"""`python`: an operator's own function, called in a decoder process."""
