std = "lua54"
max_line_length = 120
exclude_files = { "build/**" }

files["spec"] = { std = "+busted" }

-- Editor definitions name parameters that their empty bodies cannot use.
files["lua/offload/meta"] = { unused = false, ignore = { "241" } }
