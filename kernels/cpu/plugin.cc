#include "kernels/cpu/plugin.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <filesystem>
#include <system_error>

namespace rnnvm::kernels::cpu {
namespace {

// The folder of the shared library or the executable that holds this code.
std::filesystem::path OwnFolder() {
  Dl_info own = {};
  Dl_info program = {};
  std::error_code error;
  // For an executable, dladdr gives only the name that it was started by.
  const bool is_library =
      dladdr(reinterpret_cast<void*>(&OwnFolder), &own) != 0 &&
      dladdr(reinterpret_cast<void*>(getauxval(AT_PHDR)), &program) != 0 &&
      own.dli_fbase != program.dli_fbase;
  return std::filesystem::canonical(
             is_library ? own.dli_fname : "/proc/self/exe", error)
      .parent_path();
}

}  // namespace

void* FindInPlugin(const char* library, const char* symbol,
                   std::string& problem) {
  const std::filesystem::path folder = OwnFolder();
  std::filesystem::path path = library;
  for (const auto& candidate :
       {folder.parent_path() / "lib" / library, folder / library}) {
    std::error_code error;
    if (candidate.is_absolute() && std::filesystem::exists(candidate, error))
      path = candidate;
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address != nullptr) return address;
  const char* cause = dlerror();
  problem = cause != nullptr ? cause : "no cause given";
  if (!path.has_parent_path())
    problem +=
        "; it belongs in " + folder.string() + " or in ../lib from there";
  return nullptr;
}

}  // namespace rnnvm::kernels::cpu
