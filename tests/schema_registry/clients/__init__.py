"""Three schema registry clients behind one interface: that of `compat_tests.clients.driver`."""
