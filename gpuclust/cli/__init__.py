"""The `gpuclust` command: files in, files and a report out.

main, options, console, errors              the frame round every subcommand
run, predict, info                          the subcommands
reading, delimited, workbook, arrays        a file as a table
layout, text_cells                          a sheet's header, stray rows and plain numbers
roles                                       which columns are clustered on, profiled, or name the rows
clustering, assessment, model               the fit, what to think of it, and its saved form
folder, writing, report                     results, whole or not at all
"""
