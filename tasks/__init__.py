"""The built-in corpora. Every module here whose name has no leading underscore is loaded."""
