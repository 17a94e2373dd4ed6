"""Reading exported Bayesian networks with pgmpy, as an independent implementation of BIF."""

from functools import cache

lazy from pgmpy.readwrite import BIFReader


@cache
def _build_reader_class():
    """Return pgmpy's reader with its grammars built once, since that takes most of its time."""
    variable_grammar = BIFReader.get_variable_grammar(None)
    probability_grammar = BIFReader.get_probability_grammar(None)

    class CachedGrammarReader(BIFReader):
        def get_variable_grammar(self):
            return variable_grammar

        def get_probability_grammar(self):
            return probability_grammar

    return CachedGrammarReader


def parse_bif(text):
    """Return the network that pgmpy reads from the BIF ``text``."""
    return _build_reader_class()(string=text).get_model()
