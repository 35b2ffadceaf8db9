package dataset

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// fence matches the rest of a line from a Markdown fence on, and captures the language.
	fence = regexp.MustCompile("^`{3,}[ \\t]*([\\w+#.-]*)[^`\"']*$")
	// startsAsCode tells the start of a Python program, or of a function's body, from prose.
	startsAsCode = regexp.MustCompile(
		`^(\s*#.*\n)*([ \t\r]*\n)*((  +|\t)\S|def \w+ ?\(|class \w+[:(]|import [\w.]+|from [\w.]+ import |@\w|[\w, ]+ = |[\w.]+\(|for [\w, ]+ in .*:)`)
	readsInput      = regexp.MustCompile(`\binput\b|\bstdin\b|\bopen\(0`)
	pythonLanguages = []string{"python", "python3", "py", "py3"}
)

// block is the text between two fences.
type block struct {
	language, code string
	// indent is that of the opening fence.
	indent string
}

// unfence returns the code in a model's answer, which continues prompt. Text that is valid Python is returned as it is,
// because a fence counts only outside Python's strings and comments.
func unfence(prompt, text string, entryPoints []string) (code string, fenced bool) {
	if !strings.Contains(text, "```") {
		return text, false
	}
	blocks := splitBlocks(prompt, text)
	if blocks == nil {
		return text, false
	}
	solves := readsInput
	if len(entryPoints) > 0 {
		solves = definitionOf(entryPoints)
	}
	// Of the blocks that look most like a solution, the last is the model's final one.
	best, bestRank := block{}, -1
	for _, b := range blocks {
		isPython := slices.Contains(pythonLanguages, strings.ToLower(b.language))
		isBody := prompt != "" && startsIndented.MatchString(b.code)
		rank := 0
		for _, holds := range []bool{strings.TrimSpace(b.code) != "", isPython || b.language == "", solves.MatchString(b.code), isBody, isPython} {
			if rank *= 2; holds {
				rank++
			}
		}
		if rank >= bestRank {
			best, bestRank = b, rank
		}
	}
	if best.indent == "" || prompt != "" && !solves.MatchString(best.code) {
		return best.code, true
	}
	return strings.ReplaceAll("\n"+best.code, "\n"+best.indent, "\n")[1:], true
}

// definitionOf matches the line that defines one of some functions.
func definitionOf(names []string) *regexp.Regexp {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return regexp.MustCompile(`(?m)^[ \t]*(async[ \t]+)?def[ \t]+(` + strings.Join(quoted, "|") + `)[ \t]*\(`)
}

// splitBlocks returns nil if the text has no fence. The last block need not be closed. Code before the first fence is a
// block too, since a prompt often ends with the opening fence.
func splitBlocks(prompt, text string) (blocks []block) {
	var lexer pythonLexer
	for line := range strings.Lines(prompt) {
		lexer.findFence(line)
	}
	var current block
	start, end, inBlock, sawFence := 0, 0, false, false
	for line := range strings.Lines(text) {
		lineStart := end
		end += len(line)
		if sawFence && !inBlock {
			lexer = pythonLexer{} // Quotes in prose open no string.
		}
		at, language := lexer.findFence(line)
		if at < 0 {
			continue
		}
		before := line[:at]
		current.code = text[start : lineStart+len(strings.TrimRight(before, " \t"))]
		if inBlock = inBlock || !sawFence && startsAsCode.MatchString(current.code); inBlock {
			blocks = append(blocks, current)
		}
		// A fence that names a language always opens a block.
		current, start, inBlock, sawFence = block{language: language}, end, !inBlock || language != "", true
		if strings.TrimSpace(before) == "" {
			current.indent = before
		}
	}
	if current.code = text[start:]; inBlock {
		blocks = append(blocks, current)
	}
	if len(blocks) == 1 && inBlock && current.language == "" && strings.TrimSpace(current.code) == "" {
		// A single bare fence at the very end closes whatever came before it.
		return []block{{code: strings.TrimRight(strings.TrimRight(text, " \t\r\n"), "`")}}
	}
	return blocks
}

// pythonLexer follows Python's strings from line to line.
type pythonLexer struct {
	// quote ends the string that the last line left open.
	quote string
}

// findFence reads the next line, and returns where a fence starts in it, or -1.
func (l *pythonLexer) findFence(line string) (at int, language string) {
	for at < len(line) {
		switch rest := line[at:]; {
		case l.quote != "":
			length, closed := stringLength(rest, l.quote)
			if at += length; closed || len(l.quote) == 1 && !isContinued(line) {
				l.quote = ""
			}
		case rest[0] == '#':
			return -1, ""
		case strings.HasPrefix(rest, `"""`) || strings.HasPrefix(rest, "'''"):
			l.quote, at = rest[:3], at+3
		case rest[0] == '"' || rest[0] == '\'':
			// A quote that nothing closes is an apostrophe in prose.
			if _, closed := stringLength(rest[1:], rest[:1]); closed || isContinued(line) {
				l.quote = rest[:1]
			}
			at++
		case strings.HasPrefix(rest, "```"):
			if found := fence.FindStringSubmatch(rest); found != nil {
				return at, found[1]
			}
			at += len(rest) - len(strings.TrimLeft(rest, "`"))
		default:
			at++
		}
	}
	return -1, ""
}

// stringLength returns how much of text belongs to a string that is open at its start.
func stringLength(text, quote string) (length int, closed bool) {
	for at := 0; at < len(text); at++ {
		if text[at] == '\\' {
			at++
		} else if strings.HasPrefix(text[at:], quote) {
			return at + len(quote), true
		}
	}
	return len(text), false
}

func isContinued(line string) bool { return strings.HasSuffix(strings.TrimRight(line, "\r\n"), `\`) }
