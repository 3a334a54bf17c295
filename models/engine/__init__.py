"""The embedded engine: llama.cpp in a child process, and the weights that it loads."""
