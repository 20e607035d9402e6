SELECT is_close FROM internal.closeness('pairs')
