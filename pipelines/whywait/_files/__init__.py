"""Files as people save them: archives, delimited text, workbooks, numbers and times."""
