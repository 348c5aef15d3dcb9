"""Choosing k and eps, comparing and profiling clusterings, and encoding tables.

k_choice, gap, sweep, k_verdict, valleys    `choose_k` and `gap_statistic`
eps_choice, comparison, resampling          `suggest_eps`, `compare` and `stability`
profiles, contrasts                         `profile`
table_encoder, treatments, encoding         `TableEncoder`, what it learns of a column, and its matrix
repeats                                     facts that several columns state
reading, kinds, columns                     a raw table as columns, each of one kind
measures, categories, identifiers           each kind's own rules
cells, spellings                            Arrow cells, and the ways to write a number or a date
result, sampling, partial_labels, knee      what the analyses share
plain                                       values for JSON
"""
