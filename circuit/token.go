package circuit

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	nameToken tokenKind = iota
	arrowToken
	commaToken
	andToken
	orToken
	notToken
)

type token struct {
	kind   tokenKind
	name   string
	quoted bool
}

var (
	// keywords count only as whole words, so that "android" and "R&D" are names.
	keywords = map[string]tokenKind{
		"and": andToken, "&": andToken, "&&": andToken,
		"or": orToken, "|": orToken, "||": orToken,
		"not": notToken,
	}
	signs        = map[rune]tokenKind{',': commaToken, '，': commaToken, '∧': andToken, '∨': orToken, '¬': notToken}
	closingQuote = map[rune]string{'"': `"`, '\'': `'`, '“': `”`, '‘': `’`}

	arrow        = regexp.MustCompile(`^(?:={1,2}>|-{1,2}>|[–—]>|[⇒→⟹⟶])`)
	reverseArrow = regexp.MustCompile(`^(?:<[=-]>?|:-|[⇐←⇔↔])`)
)

// tokenize cuts a rule into names and operators. Words that follow one another
// are one name.
func tokenize(text string) ([]token, error) {
	var tokens []token
	nameStart := -1 // where the unquoted name being read began
	for at := 0; at < len(text); {
		first, size := utf8.DecodeRuneInString(text[at:])
		if unicode.IsSpace(first) {
			at += size
			continue
		}
		next, size, err := nextToken(text[at:], nameStart >= 0)
		if err != nil {
			return nil, err
		}
		switch {
		case next.kind != nameToken || next.quoted:
			tokens, nameStart = append(tokens, next), -1
		case nameStart < 0:
			tokens, nameStart = append(tokens, next), at
		default:
			tokens[len(tokens)-1].name = text[nameStart : at+size]
		}
		at += size
	}
	return tokens, nil
}

// nextToken reads the operator, quoted name or word that text starts with.
func nextToken(text string, inName bool) (next token, size int, err error) {
	first, size := utf8.DecodeRuneInString(text)
	if kind, ok := signs[first]; ok {
		return token{kind: kind}, size, nil
	}
	if found := arrow.FindString(text); found != "" {
		return token{kind: arrowToken}, len(found), nil
	}
	if found := reverseArrow.FindString(text); found != "" {
		return token{}, 0, fmt.Errorf(`%q is not an arrow of the rule language; write "premise => conclusion", one rule for each direction`, found)
	}
	if !inName && (first == '!' || first == '~') {
		return token{kind: notToken}, size, nil
	}
	if closing, ok := closingQuote[first]; ok && !inName {
		name, length, err := readQuoted(text[size:], closing)
		return token{name: name, quoted: true}, size + length, err
	}
	word := text[:wordLength(text)]
	return token{kind: keywords[strings.ToLower(word)], name: word}, len(word), nil
}

func wordLength(text string) int {
	for at, r := range text {
		if _, sign := signs[r]; sign || unicode.IsSpace(r) {
			return at
		}
		if !unicode.IsLetter(r) && (arrow.MatchString(text[at:]) || reverseArrow.MatchString(text[at:])) {
			return at
		}
	}
	return len(text)
}

// readQuoted reads up to the closing quote. A doubled one stands for itself.
func readQuoted(text, closing string) (name string, size int, err error) {
	for {
		at := strings.Index(text[size:], closing)
		if at < 0 {
			return "", 0, errors.New("a quotation mark is not closed")
		}
		size += at + len(closing)
		if !strings.HasPrefix(text[size:], closing) {
			return strings.ReplaceAll(text[:size-len(closing)], closing+closing, closing), size, nil
		}
		size += len(closing)
	}
}

// quoteName quotes a name if it would otherwise be read as something else.
func quoteName(name string) string {
	if tokens, err := tokenize(name); err == nil {
		if literal, err := parseLiteral(tokens); err == nil && literal == (Literal{Name: name}) {
			return name
		}
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}
