-- Runs busted under whichever Lua starts this file.
require "busted.runner" { standalone = false }
