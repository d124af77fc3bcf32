"""The SDK. It speaks only HTTP to Protem, and imports no server code."""
