"""The files that hold a bag's messages. Each is read up to where it is cut or damaged."""
