#include "platform/plugin.h"

#include "platform/target.h"

#if RNNVM_PLUGINS

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "platform/win32.h"

#if RNNVM_POSIX
#include <dlfcn.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#endif

namespace rnnvm::platform {
namespace {

namespace fs = std::filesystem;

std::string Utf8(const fs::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// OwnBinary is the shared library or the executable that holds this code.
#if RNNVM_WINDOWS
fs::path OwnBinary() {
  constexpr DWORD kLongestPath = 32768;
  HMODULE own = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                         GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<LPCWSTR>(&OwnBinary), &own);
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(own, path.data(), kLongestPath));
  return path;
}

void* FindSymbol(const fs::path& path, const char* symbol,
                 std::string& problem) {
  // The flag leaves the current folder out of the search.
  const HMODULE library =
      LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (library != nullptr) {
    if (const FARPROC address = GetProcAddress(library, symbol))
      return reinterpret_cast<void*>(address);
  }
  const auto cause = static_cast<int>(GetLastError());
  problem = Utf8(path) + ": " + std::system_category().message(cause);
  return nullptr;
}
#else
fs::path OwnBinary() {
  Dl_info own = {};
  dladdr(reinterpret_cast<void*>(&OwnBinary), &own);
#ifdef __linux__
  // For an executable, dladdr gives only the name that it was started by.
  Dl_info program = {};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_PHDR)), &program) == 0 ||
      own.dli_fbase == program.dli_fbase)
    return "/proc/self/exe";
#endif
  return own.dli_fname != nullptr ? own.dli_fname : "";
}

void* FindSymbol(const fs::path& path, const char* symbol,
                 std::string& problem) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = library == nullptr ? nullptr : dlsym(library, symbol);
  if (address != nullptr) return address;
  const char* cause = dlerror();
  problem = cause != nullptr ? cause : "no cause given";
  return nullptr;
}
#endif

}  // namespace

void* FindInPlugin(const char* library, const char* symbol,
                   std::string& problem) {
  std::error_code error;
  const fs::path folder = fs::canonical(OwnBinary(), error).parent_path();
  fs::path path = library;
  for (const auto& candidate :
       {folder.parent_path() / "lib" / library, folder / library}) {
    if (candidate.is_absolute() && fs::exists(candidate, error))
      path = candidate;
  }
  void* address = FindSymbol(path, symbol, problem);
  if (address == nullptr && !path.has_parent_path())
    problem += "; it belongs in " + Utf8(folder) + " or in ../lib from there";
  return address;
}

const char* ChosenPlugin(const char* variable, const char* usual) {
#if defined(__linux__)
  if (getauxval(AT_SECURE) != 0) return usual;
#elif RNNVM_POSIX
  if (issetugid() != 0) return usual;
#endif
  const char* chosen = std::getenv(variable);
  return chosen != nullptr ? chosen : usual;
}

}  // namespace rnnvm::platform

#else

namespace rnnvm::platform {

void* FindInPlugin(const char* /*library*/, const char* /*symbol*/,
                   std::string& problem) {
  problem = "this build of rnnvm loads no plug-ins";
  return nullptr;
}

const char* ChosenPlugin(const char* /*variable*/, const char* usual) {
  return usual;
}

}  // namespace rnnvm::platform

#endif
