"""What stands behind `Model`: the problems that a spec poses, and the verbs on them."""
