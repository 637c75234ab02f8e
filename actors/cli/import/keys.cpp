#include "actors/cli/import/keys.hpp"

namespace baton::sglang {
namespace {

struct KeyNames {
  std::string key;
  // The variable that the config names if the key comes from a command, since commands are not run.
  const char* variable;
};

void set_key(Table& table, const KeyNames& names, Setting& setting, std::vector<std::string>& warnings) {
  const Word& value = setting.word();
  if (value.empty()) return;
  const std::string written = is_unknown(value) ? as_written(value) : "";
  const Words command = split(matches(written, "$(*)") ? written.substr(2, written.size() - 3) : "", " ");
  const bool is_one_file = command.size() == 2 || (command.size() == 6 && written.ends_with("| tr -d \\n)"));
  const bool reads_file = is_one_file && command[0] == "cat" && !matches(command[1], "*[$\\<]*");
  const std::string file_key = names.key + "_file";
  if (table.has(reads_file ? names.key : file_key)) {
    setting.remark = "Another setting has decided server." + names.key + ".";
  } else if (reads_file) {
    table.set_unchecked(file_key, command[1], setting,
                        matches(command[1], "[/~]*") ? "" : "Relative to this file.");
  } else if (!has_unknown(value)) {
    // baton would take it for the name of a variable.
    if (value.find("${") != value.npos) {
      setting.fail("has a $ that the shell did not expand; put the key in a file, and write $(cat FILE)");
    }
    table.set(names.key, value, setting);
  } else {
    const bool is_variable =
        written.size() > 1 && "$" + std::string(leading_name(written.substr(1))) == written;
    const std::string variable = is_variable ? written.substr(1) : names.variable;
    if (!is_variable && !table.has(names.key)) {
      warnings.push_back(setting.place.text() + ": the value of " + excerpt(setting.written) +
                         " is not in the text; set " + variable + " to it, in the environment of `baton up`");
    }
    table.set_unchecked(names.key, "${" + variable + "}", setting, "From the environment of `baton up`.");
  }
}

}  // namespace

void set_keys(Table& server, std::vector<Process>& processes, std::vector<std::string>& warnings) {
  for (Setting* setting : take_all(processes, "--api-key"))
    set_key(server, {"api_key", "BATON_API_KEY"}, *setting, warnings);
  for (const char* name : {"--admin-api-key", "SGLANG_ADMIN_API_KEY"}) {
    for (Setting* setting : take_all(processes, name)) {
      set_key(server, {"admin_api_key", "BATON_ADMIN_API_KEY"}, *setting, warnings);
    }
  }
}

}  // namespace baton::sglang
