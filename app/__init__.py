"""The user interfaces: the Qt main window and the command line."""
