"""`evo serve`: one place where a team runs searches.

    request -> guard -> routes -> a record in the run's folder
                                  supervisor: record -> a Ray job -> job.py, which writes the run

Routes never talk to Ray, and nothing but the folders remembers anything.
"""
