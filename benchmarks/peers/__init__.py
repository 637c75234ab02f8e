"""Programs that compare baton with llama.cpp and PyTorch."""
