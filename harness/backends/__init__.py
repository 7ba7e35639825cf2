"""The built-in back ends. Each imports its heavy libraries only when it is used."""
