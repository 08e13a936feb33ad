package openai

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"
)

// log leaves out a failure's message, since a backend's may quote the prompt.
func (x *exchange) log(ctx context.Context, log *slog.Logger) {
	level := slog.LevelInfo
	if x.hidden != nil {
		level = slog.LevelWarn
	}
	if !log.Enabled(ctx, level) {
		return
	}
	var line []slog.Attr
	text := func(name, value string) {
		if value != "" {
			line = append(line, slog.String(name, fmt.Sprintf("%.256s", value)))
		}
	}
	text("id", x.id)
	if theirs := x.out.w.Header().Get("X-Request-Id"); theirs != x.id {
		text("backend_id", theirs)
	}
	text("operation", x.operation)
	text("model", x.model)
	text("replica", x.replica)
	took, status := time.Since(x.start), x.out.status
	if x.code == codeCallerLeft && !isSuccess(status) {
		status = clientClosedRequest
	}
	line = append(line, slog.Int("status", status))
	if isWhole := !x.out.streaming && x.code == ""; isWhole && isSuccess(status) {
		x.firstToken = took
	}
	if x.firstToken > 0 {
		line = append(line, slog.Duration("first_token", x.firstToken))
	}
	line = append(line, slog.Duration("duration", took))
	var usage Usage
	if json.Unmarshal([]byte(x.usage.Raw), &usage) == nil {
		line = append(line, slog.Group("usage", "prompt_tokens", usage.PromptTokens, "completion_tokens", usage.CompletionTokens, "total_tokens", usage.TotalTokens))
	}
	text("code", x.code)
	if x.hidden != nil {
		line = append(line, slog.Any("error", x.hidden))
	}
	log.LogAttrs(ctx, level, "openai: request", line...)
}
