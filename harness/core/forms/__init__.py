"""Forms: one declaration of the wanted fields gives a prompt's wording, a constraint, a reader and a target."""
