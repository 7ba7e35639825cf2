"""Hash the code behind a result: ours, and the files of a user's plugins."""
