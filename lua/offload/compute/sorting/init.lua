--- The methods and functions that put elements in order, or rely on their order.
return { methods = { sort = require "offload.compute.sorting.sort" }, functions = {} }
