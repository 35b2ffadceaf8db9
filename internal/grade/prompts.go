package grade

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// A statement's text is string literals, and characters that end nothing.
	stringLiteral = `"(?:\\.|[^"\\\n])*"`
	statementText = `(?:` + stringLiteral + `|[^;"{}])*`
	comments      = `(?:\s|//[^\n]*|/\*(?s:.*?)\*/)*`
)

var (
	// printStatement also matches comments and literals, so that no statement is found inside one.
	printStatement = regexp.MustCompile(`//[^\n]*|/\*(?s:.*?)\*/|'(?:\\.|[^'\\\n])'|` + stringLiteral +
		`|\b(?:(?:printf|puts|fputs|System\.out\.print(?:ln|f)?|Console\.Write(?:Line)?)\s*\(|(?:std::)?cout\s*<<)` + statementText + `;`)
	// readsNext matches what follows a prompt: perhaps flushing and declarations, and then a statement that reads.
	readsNext = regexp.MustCompile(`^(?:` + comments + `(?:fflush\s*\(\s*stdout\s*\)|[\w.:]+\.flush\(\)|[\w:<>]+[\s*]+[\w\s,*\[\]]+(?:=\s*(?:[\d.]+|new\s+Scanner\([\w.]*\)))?);)*` +
		comments + statementText + `(?:\b(?:f?scanf|scanf_s|f?gets|getchar|getline|[rR]eadLine)\s*\(|\bcin\s*>>|\.(?:next|hasNext)\w*\s*\()`)
	// promptEnd matches a literal that asks for something, and what may follow it in its statement.
	promptEnd    = regexp.MustCompile(`[:?>=](?:\s|\\[nt])*["']\s*(?:<<\s*(?:std::)?(?:endl|flush)\s*|,\s*(?:stdout|end\s*=\s*["'][^"']*["']|flush\s*=\s*True)\s*)*\)?\s*;?$`)
	promptStart  = regexp.MustCompile(`(?i)^[^"']*["'](?:\W|\\n)*(?:please|enter|type|give)\b`)
	firstLiteral = regexp.MustCompile(stringLiteral + `|'[^']*'`)
	printfStart  = regexp.MustCompile(`^[\w.]*printf\s*\(\s*` + stringLiteral)

	// pythonInput also matches comments and literals, so that no call is found inside one.
	pythonInput = regexp.MustCompile(`#[^\n]*|(?s:""".*?"""|'''.*?''')|` + stringLiteral + `|'(?:\\.|[^'\\\n])*'|(?:\bdef\s+|\.)?\binput\s*\(\s*\)?`)
	pythonPrint = regexp.MustCompile(`(?m)^([ \t]*)(print\(.*\))[ \t]*((?:\n[ \t]*(?:#.*)?)*\n.*\b(?:input|stdin\.read\w*)\s*\()`)
)

// promptRemover takes the prompts out of sources.
type promptRemover struct {
	// answers is the expected output of the tests. Text that is part of it is no prompt.
	answers string
}

func newPromptRemover(tests []job.Test) promptRemover {
	var answers strings.Builder
	for _, t := range tests {
		head, _ := dataHead(context.Background(), t.Expected, t.ExpectedBlob) // It was read a moment ago, to be hashed.
		answers.WriteString(strings.ToLower(head) + "\n")
	}
	return promptRemover{answers.String()}
}

// remove changes a submission's files, and returns a flag if they had prompts.
func (r promptRemover) remove(files map[string]string) (flags []string) {
	total := 0
	for name, source := range files {
		var count int
		files[name], count = r.withoutPrompts(name, source)
		total += count
	}
	if total > 0 {
		flags = []string{fmt.Sprintf("prompts taken out: %d", total)}
	}
	return flags
}

// withoutPrompts returns a source that prints no prompts, and how many it had. Every line keeps its number.
func (r promptRemover) withoutPrompts(name, source string) (string, int) {
	switch extension(name) {
	case ".py":
		return r.withoutPythonPrompts(source)
	case ".java", ".cs":
	default:
		if !isC(name) && !isHeader(name) {
			return source, 0
		}
	}
	var (
		out         strings.Builder
		done, count int
	)
	for _, at := range printStatement.FindAllStringIndex(source, -1) {
		// A read is looked for only nearby, which keeps the time linear.
		const nearby = 1000
		statement, next := source[at[0]:at[1]], source[at[1]:min(at[1]+nearby, len(source))]
		if !strings.ContainsAny(statement[:1], `/"'`) && r.isPrompt(statement) && readsNext.MatchString(next) {
			out.WriteString(source[done:at[0]] + ";" + strings.Repeat("\n", strings.Count(statement, "\n")))
			done, count = at[1], count+1
		}
	}
	return out.String() + source[done:], count
}

// isPrompt reports whether a statement prints text that asks for something.
func (r promptRemover) isPrompt(statement string) bool {
	text := strings.ToLower(strings.TrimSpace(strings.ReplaceAll(strings.Trim(firstLiteral.FindString(statement), `"'`), `\n`, " ")))
	if strings.ContainsFunc(text, unicode.IsLetter) && strings.Contains(r.answers, text) {
		return false
	}
	return promptStart.MatchString(statement) || promptEnd.MatchString(statement) || promptEnd.MatchString(printfStart.FindString(statement))
}

func (r promptRemover) withoutPythonPrompts(source string) (_ string, count int) {
	source = pythonPrint.ReplaceAllStringFunc(source, func(lines string) string {
		parts := pythonPrint.FindStringSubmatch(lines)
		if !r.isPrompt(parts[2]) {
			return lines
		}
		count++
		return parts[1] + "pass" + parts[3]
	})
	return pythonInput.ReplaceAllStringFunc(source, func(found string) string {
		if !strings.HasPrefix(found, "input") || strings.HasSuffix(found, ")") {
			return found
		}
		count++
		return "(lambda *_: input())" + strings.TrimPrefix(found, "input")
	}), count
}
