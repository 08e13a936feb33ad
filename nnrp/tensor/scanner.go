package tensor

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/body"
)

// scanner reads the little JSON that a safetensors header has: objects, strings, and lists of whole
// numbers. A header comes with every call, and encoding/json would take longer over it than the socket
// does over the tensors; it would also let a name be repeated.
//
// After the first error, which err keeps, there is nothing more to read.
type scanner struct {
	text string
	at   int
	err  error
}

func (s *scanner) fail(want string) {
	if s.err == nil {
		s.err = body.Invalid("the safetensors header has %.16q at byte %d; want %s", s.text[s.at:], s.at, want)
	}
	s.at = len(s.text)
}

// peek returns the next byte that is not a space, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; !isSpace(c) {
			return c
		}
	}
	return 0
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.fail(string(c))
	}
}

func (s *scanner) end() {
	s.peek()
	if s.at < len(s.text) {
		s.fail("its end")
	}
}

// open starts an object or a list, and tells whether it has an item.
func (s *scanner) open(opening, closing byte) bool {
	s.expect(opening)
	return !s.accept(closing) && s.err == nil
}

// next follows an item, and tells whether there is another.
func (s *scanner) next(closing byte) bool {
	if s.accept(',') {
		return true
	}
	s.expect(closing)
	return false
}

func (s *scanner) key() string {
	key := s.string()
	s.expect(':')
	return key
}

func (s *scanner) null() bool {
	s.peek()
	rest, found := strings.CutPrefix(s.text[s.at:], "null")
	s.at = len(s.text) - len(rest)
	return found
}

func (s *scanner) string() string {
	if !s.accept('"') {
		s.fail("a string")
		return ""
	}
	rest := s.text[s.at:]
	if n := plainLength(rest); n < len(rest) && rest[n] == '"' {
		s.at += n + 1
		return rest[:n]
	}
	return s.escapedString()
}

func (s *scanner) escapedString() (text string) {
	end := s.at
	for ; end < len(s.text) && s.text[end] != '"'; end++ {
		if s.text[end] == '\\' {
			end++
		}
	}
	if end >= len(s.text) || json.Unmarshal([]byte(s.text[s.at-1:end+1]), &text) != nil {
		s.fail("a valid string")
		return ""
	}
	s.at = end + 1
	return text
}

// appendNumbers reads a list of up to most numbers.
func (s *scanner) appendNumbers(numbers []int, most int) []int {
	limit := len(numbers) + most
	for more := s.open('[', ']'); more; more = s.next(']') {
		if len(numbers) == limit {
			s.fail(fmt.Sprintf("at most %d numbers", most))
			break
		}
		numbers = append(numbers, s.number())
	}
	return numbers
}

func (s *scanner) number() int {
	s.peek()
	end := s.at
	for end < len(s.text) && '0' <= s.text[end] && s.text[end] <= '9' {
		end++
	}
	digits := s.text[s.at:end]
	n, err := strconv.Atoi(digits)
	leadingZero := len(digits) > 1 && digits[0] == '0'
	if err != nil || leadingZero {
		s.fail("a whole number that fits an int")
		return 0
	}
	s.at = end
	return n
}
