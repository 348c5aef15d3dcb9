"""The `gpuclust` command: files in, files and a report out.

main, options, console, errors              the frame round every subcommand
run, predict, info                          the subcommands
reading, delimited, workbook, arrays        a file as a table
layout, text_cells                          a sheet's header, stray rows and plain numbers
roles                                       which columns are clustered on, profiled, or name the rows
clustering, assessment                      the fit, and what to think of it
model, rules                                its saved form, and how that labels new rows
folder, writing, record, report             results, whole or not at all
"""
