-- Runs busted under whichever Lua starts this file.

-- Few systems have busted's C modules for Lua 5.5. These do the little that it asks of them here.
if not package.searchpath("lfs", package.cpath) then
  local function attributes(path, name)
    local file <close> = io.open(path)
    local found = file and { mode = select(3, file:read(0)) and "directory" or "file" }
    return found and name and found[name] or found
  end
  package.loaded.lfs = {
    attributes = attributes,
    symlinkattributes = attributes,
    currentdir = function() return os.getenv "PWD" end,
    chdir = function(path) return path == "." end,
  }
  package.loaded.system = { gettime = os.time, monotime = os.time }
  package.loaded.term = { isatty = function() return false end }
end

require "busted.runner" { standalone = false }
