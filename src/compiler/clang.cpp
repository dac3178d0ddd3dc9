/* clang's front end as a library, which spares each build the start of another program. */
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Preprocessor.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "compiler/clang.h"

namespace {
/* The real files. Only here is a header seen whose name the preprocessor has computed. */
struct checked_files : llvm::vfs::ProxyFileSystem {
  checked_files() : ProxyFileSystem(llvm::vfs::getRealFileSystem()) {}

  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>>
  openFileForRead(const llvm::Twine &path) override {
    if (auto about = status(path)) offload_cc_check_header(path.str().c_str(), about->getSize());
    return ProxyFileSystem::openFileForRead(path);
  }
};

/* An expansion counts as a token, since macros may call one another for ever and give nothing. */
struct counted_expansions : clang::PPCallbacks {
  void MacroExpands(const clang::Token &, const clang::MacroDefinition &, clang::SourceRange,
                    const clang::MacroArgs *) override {
    offload_cc_count_macro_token(0);
  }
};

struct counting_action : clang::EmitLLVMOnlyAction {
  using EmitLLVMOnlyAction::EmitLLVMOnlyAction;

  void ExecuteAction() override {
    clang::Preprocessor &preprocessor = getCompilerInstance().getPreprocessor();
    preprocessor.addPPCallbacks(std::make_unique<counted_expansions>());
    preprocessor.setPreprocessToken(true); /* those in directives and macros' arguments too */
    preprocessor.setTokenWatcher([](const clang::Token &token) {
      if (token.getLocation().isMacroID() && !token.isAnnotation())
        offload_cc_count_macro_token(token.getLength());
    });
    EmitLLVMOnlyAction::ExecuteAction();
  }
};
} // namespace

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
  auto &action = *new counting_action(llvm::unwrap(context));
  create_diagnostics(compiler);
  if (!clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), {arguments, count},
                                                 compiler.getDiagnostics()))
    return nullptr;
  create_diagnostics(compiler); /* again, now that the options for warnings are known */
  compiler.createFileManager(llvm::makeIntrusiveRefCnt<checked_files>());
  clang::FrontendInputFile &input = compiler.getFrontendOpts().Inputs.front();
  input = {llvm::MemoryBufferRef({source, size}, "<stdin>"), input.getKind()};
  return compiler.ExecuteAction(action) ? llvm::wrap(action.takeModule().release()) : nullptr;
}
