"""What the tests share: servers, data and plain reference implementations."""
