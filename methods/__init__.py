"""The built-in methods. Every module here whose name has no leading underscore is loaded."""
