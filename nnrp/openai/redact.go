package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const maxMessageRunes = 4096

// redacted returns e without the API key.
func (h *Handler) redacted(e Error) *Error {
	deniesAccess := e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	mayQuoteKey := h.key() != "" && deniesAccess // if only a part of it
	if mayQuoteKey {
		e.Message, e.BackendBody = statusMessage(e.Status, ""), nil
	}
	for _, text := range []*string{&e.Message, &e.Param, &e.BackendCode, &e.RetryAfter} {
		*text = fmt.Sprintf("%.*s", maxMessageRunes, h.redact(*text))
	}
	e.BackendBody = h.redactBody(e.BackendBody)
	if e.reply != nil {
		e.reply = new(h.redactReply(*e.reply))
		if mayQuoteKey {
			e.reply.Body = nil
		}
	}
	return &e
}

func (h *Handler) redactReply(r reply) reply {
	header := map[string]string{}
	for name, value := range r.Header {
		if h.redact(value) == value || name == "Content-Type" { // a stand-in for a key may be any short word
			header[name] = value
		}
	}
	return reply{Status: r.Status, Header: header, Body: h.redactBody(r.Body)}
}

// redactBody changes no byte of a body that does not hold the key.
func (h *Handler) redactBody(body []byte) []byte {
	if h.key() == "" || len(body) == 0 {
		return body
	}
	if !json.Valid(body) {
		return []byte(h.redact(string(body)))
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid
	before, _ := marshal(value)
	after, _ := marshal(h.redactValue(value))
	if bytes.Equal(before, after) {
		return body
	}
	return after
}

// redactValue works on decoded JSON, where no escape can hide the key.
func (h *Handler) redactValue(value any) any {
	switch value := value.(type) {
	case string:
		return h.redact(value)
	case []any:
		for i, item := range value {
			value[i] = h.redactValue(item)
		}
	case map[string]any:
		for name, field := range value {
			value[name] = h.redactValue(field)
		}
	}
	return value
}

func (h *Handler) redact(text string) string {
	if key := h.key(); key != "" {
		return strings.ReplaceAll(text, key, "[redacted]")
	}
	return text
}
