"""Freddie Mac and Fannie Mae files, from raw text to checked rows."""
