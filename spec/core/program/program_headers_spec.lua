local harness = require "spec.support.harness"
local programs = require "spec.support.programs"
local raises, storing, value = harness.raises, programs.storing, programs.value

-- A new folder with spaces in its name, holding these files.
local function tree(files)
  local root = harness.folder() .. "/my kernels/"
  for name, text in pairs(files) do
    harness.shell("mkdir -p " .. harness.quote((root .. name):match "^(.*)/"))
    harness.write(root .. name, text)
  end
  return root
end

local function edit_unseen(path, text)
  local quoted = harness.quote(path)
  harness.shell(("touch -r %s %s.time"):format(quoted, quoted))
  harness.write(path, text)
  harness.shell(("touch -r %s.time %s"):format(quoted, quoted))
end

harness.each_device("headers", function(dev)
  it("take effect when edited, shadowed or deleted, whatever their size and time", function()
    local root = tree {
      ["k.cl"] = storing("DEEP + EXTRA", '#include "outer.h"'),
      ["outer.h"] = "#include <deep.h>",
      ["first/other.h"] = "",
      ["second/deep.h"] = "#define DEEP 10",
    }
    local options = { include = { root .. "first", root .. "second" }, defines = { EXTRA = 0 } }
    local function built() return value(dev:program_file(root .. "k.cl", options).get) end
    assert.equal(10, built())
    edit_unseen(root .. "second/deep.h", "#define DEEP 20")
    assert.equal(20, built())
    harness.write(root .. "first/deep.h", "#define DEEP 30")
    options.defines.EXTRA = 1
    assert.equal(31, built())
    os.remove(root .. "first/deep.h")
    os.remove(root .. "second/deep.h")
    raises(built, "outer.h:1:", "deep.h")
  end)

  it("take effect in a new process", function()
    local root = tree { ["k.cl"] = storing("DEEP", '#include "outer.h"'), ["outer.h"] = '#include "deep.h"',
      ["deep.h"] = "#define DEEP 10" }
    assert.equal(10, value(dev:program_file(root .. "k.cl").get))
    edit_unseen(root .. "deep.h", "#define DEEP 20")
    local source = 'io.write(require "spec.support.programs".value(require "offload".device(%q):program_file(%q).get))'
    assert.same({ "20", 0 }, { harness.run(source:format(dev.id, root .. "k.cl")) })
  end)

  it("take effect when a macro names them", function()
    local root = tree { ["named.h"] = "#define VALUE 1" }
    local function built()
      return value(dev:kernel(storing("VALUE", "#include NAME"), { include = root, defines = { NAME = '"named.h"' } }))
    end
    assert.equal(1, built())
    edit_unseen(root .. "named.h", "#define VALUE 2")
    assert.equal(2, built())
  end)

  it("take effect when only the preprocessor can tell their names", function()
    local folder = harness.folder()
    local text = storing("VALUE", "#define QUOTE(name) #name\n#include QUOTE(named.h)")
    harness.write(folder .. "/named.h", "#define VALUE 1")
    assert.equal(1, value(dev:kernel(text, { include = folder })))
    edit_unseen(folder .. "/named.h", "#define VALUE 2")
    assert.equal(2, value(dev:kernel(text, { include = folder })))
  end)
end)

describe("headers", function()
  local dev = harness.devices()[1]

  local function built(files) return value(dev:program_file(tree(files) .. "k.cl").get) end

  it("honour guards and #pragma once, even in a cycle, and may be included twice without", function()
    assert.equal(1 + 2 + 4 + 4, built {
      ["k.cl"] = storing('once + guarded\n#include "term.h"\n  #  include /* again */ "term.h" // it\n',
        '#include "once.h"\n#include "sub/guarded.h"\n#include "sub/../once.h"'),
      ["once.h"] = '\xEF\xBB\xBF#pragma once\r\n#include "sub/guarded.h"\r\nenum { once = 1 };',
      ["sub/guarded.h"] = '#ifndef G\n#define G\n#include "../once.h"\nenum { guarded = 2 };\n#endif',
      ["term.h"] = "+ 4 // with no line end",
    })
  end)

  it("may include themselves on purpose", function()
    assert.equal(2, built {
      ["k.cl"] = storing '0\n#include "self.h"\n',
      ["self.h"] = '+ 1\n#ifndef AGAIN\n#define AGAIN\n#include "self.h"\n#endif\n',
    })
  end)

  it("are not read from comments or skipped branches, which keep their line numbers", function()
    assert.equal(1213, built {
      ["k.cl"] = table.concat({
        "/*", '#include "bad.h"', "*/", "// \\", '#include "bad.h"', 'constant char s[] = "/*";',
        "#if 0", '#include "bad.h"', '#include "nowhere.h"', "#else", "", "enum { first = __LINE__ };",
        "enum { second = __LINE__ };", "#endif", storing "100 * first + second",
      }, "\n"),
      ["bad.h"] = ("#error\n"):rep(30),
    })
  end)

  it("have errors reported at their own lines, and leave those of the source right", function()
    local message = raises(function()
      built {
        ["k.cl"] = '#include "a.h"\n\nconstant int y = later;\n'
          .. '#line 50 "other"\n#include "b.h"\nconstant int z = last;',
        ["a.h"] = "\nconstant int x = inner;",
        ["b.h"] = "\n\n",
      }
    end)
    assert.matches("a%.h:2:[^\n]*inner", message)
    assert.matches("k%.cl:3:[^\n]*later", message)
    assert.matches("other:51:[^\n]*last", message)
  end)

  it("do not grow without bound when each includes the next twice", function()
    local files = { ["k.cl"] = storing("LAST", '#include "0.h"'), ["24.h"] = "#define LAST 9" }
    for i = 0, 23 do files[i .. ".h"] = "#pragma once\n" .. ('#include "%d.h"\n'):format(i + 1):rep(2) end
    assert.equal(9, built(files))
  end)
end)
