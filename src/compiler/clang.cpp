/* clang's front end as a library, which spares each build the start of another program. */
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "compiler/clang.h"

static void create_diagnostics(clang::CompilerInstance &compiler) {
#if LLVM_VERSION_MAJOR >= 20
  compiler.createDiagnostics(*llvm::vfs::getRealFileSystem());
#else
  compiler.createDiagnostics();
#endif
}

LLVMModuleRef offload_cc_call_clang(LLVMContextRef context, const char *const *arguments,
                                    size_t count, const char *source, size_t size) {
  /* Neither is freed, as the process is about to end. */
  auto &compiler = *new clang::CompilerInstance;
  auto &action = *new clang::EmitLLVMOnlyAction(llvm::unwrap(context));
  create_diagnostics(compiler);
  if (!clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), {arguments, count},
                                                 compiler.getDiagnostics()))
    return nullptr;
  create_diagnostics(compiler); /* again, now that the options for warnings are known */
  clang::FrontendInputFile &input = compiler.getFrontendOpts().Inputs.front();
  input = {llvm::MemoryBufferRef({source, size}, "<stdin>"), input.getKind()};
  return compiler.ExecuteAction(action) ? llvm::wrap(action.takeModule().release()) : nullptr;
}
