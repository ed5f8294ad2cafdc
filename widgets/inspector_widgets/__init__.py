"""The explorer's front end. Private: use it through `inspector`."""
