"""Newton's method for smooth losses, in the forms that suit each size of problem."""
