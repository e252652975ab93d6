"""The pieces that methods and plug-ins build their plans from."""
