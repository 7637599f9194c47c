#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/fuzz/driver/mutators.h"
#include "tests/support/model_files.h"

namespace rnnvm::fuzz {
namespace {

using Words = std::vector<std::string>;

bool IsInWord(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Runs of letters and digits, and the single characters between them.
Words Tokens(const std::string& text) {
  Words tokens;
  for (const char c : text) {
    if (tokens.empty() || !IsInWord(c) || !IsInWord(tokens.back()[0]))
      tokens.emplace_back();
    tokens.back() += c;
  }
  return tokens;
}

// Prefers a token that follows the same two, as one operator's name does
// another's.
std::string Substitute(const Words& tokens, size_t at, const Words& donor,
                       Dice& dice) {
  Words alike;
  for (size_t k = 2; at >= 2 && k < donor.size(); ++k) {
    if (donor[k - 1] == tokens[at - 1] && donor[k - 2] == tokens[at - 2])
      alike.push_back(donor[k]);
  }
  return dice.Pick(alike.empty() || dice.OneIn(4) ? donor : alike);
}

std::string ChangeToken(const std::string& text, const std::string& donor,
                        Dice& dice) {
  Words tokens = Tokens(text);
  const bool wants_number = dice.OneIn(2);
  size_t at = 0;
  for (int attempt = 0; attempt < 200; ++attempt) {
    at = dice.Below(tokens.size());
    const char first = tokens[at][0];
    if (wants_number ? absl::ascii_isdigit(first) : IsInWord(first)) break;
  }
  int64_t number = 0;
  tokens[at] = absl::SimpleAtoi(tokens[at], &number)
                   ? std::to_string(dice.Near(number))
                   : Substitute(tokens, at, Tokens(donor), dice);
  return absl::StrJoin(tokens, "");
}

// Drops, adds or replaces a line, or an item between commas.
std::string ChangePiece(const std::string& text, const std::string& donor,
                        const std::string& separator, Dice& dice) {
  Words pieces = absl::StrSplit(text, separator);
  const Words offered = absl::StrSplit(donor, separator);
  auto at = pieces.begin() + dice.Below(pieces.size());
  const size_t choice = dice.Below(3);
  if (choice != 0) at = pieces.erase(at);
  if (choice != 1) pieces.insert(at, dice.Pick(offered));
  return absl::StrJoin(pieces, separator);
}

// Null if none ends so.
std::string* AnyMember(testing::Members& members, std::string_view ending,
                       Dice& dice) {
  std::vector<std::string*> found;
  for (auto& [name, bytes] : members) {
    if (name.ends_with(ending) && !bytes.empty()) found.push_back(&bytes);
  }
  return found.empty() ? nullptr : dice.Pick(found);
}

}  // namespace

std::string MutateJson(const std::string& text, const std::string& donor,
                       Dice& dice) {
  if (text.empty()) return donor;
  return dice.OneIn(3) ? ChangePiece(text, donor, ",", dice)
                       : ChangeToken(text, donor, dice);
}

std::string MutateArchive(std::string bytes, std::string_view ending,
                          const std::vector<std::string>& donors, Dice& dice) {
  testing::Members members = testing::Unzip(bytes);
  std::string* member = AnyMember(members, dice.OneIn(10) ? "" : ending, dice);
  if (member == nullptr) return MutateBytes(bytes);
  testing::Members others = testing::Unzip(dice.Pick(donors));
  const std::string* other = AnyMember(others, ending, dice);
  const std::string donor =
      other == nullptr || dice.OneIn(2) ? *member : *other;
  if (ending == ".pkl" ? !dice.OneIn(4) : dice.OneIn(8)) {
    *member = MutateBytes(*member);
  } else if (dice.OneIn(3)) {
    const char* large = ending == ".json" ? "}, {" : "\n";
    *member = ChangePiece(*member, donor, dice.OneIn(2) ? large : ",", dice);
  } else {
    *member = ChangeToken(*member, donor, dice);
  }
  return testing::Zip(members);
}

}  // namespace rnnvm::fuzz
