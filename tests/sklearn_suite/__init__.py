"""scikit-learn's own tests, read from its installed wheel and run against gpuclust on the CPU.

test_suite.py   which of its test modules run, and with which names swapped
swap.py         loads a private copy of such a module
selection.py    finds the cases that reach gpuclust
exceptions.py   the cases that must fail, each with its reason
"""
