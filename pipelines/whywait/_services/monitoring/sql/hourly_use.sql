SELECT from_s, round(sum(COLUMNS(* EXCLUDE (from_s))), 3) AS '\0_gpu_s' FROM hours GROUP BY from_s ORDER BY from_s
