// Package timespan parses the dates, times and ages that people type.
package timespan

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Span is the time that a date stands for: all of a day or a month, or one instant.
type Span struct{ Start, End time.Time }

var (
	ordinal = regexp.MustCompile(`(\d)(ST|ND|RD|TH)\b`)
	// Both orders of day and month are here, so that a date which could be either is noticed.
	dayLayouts   = []string{"2006-1-2", "2006/1/2", "20060102", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006", "2.1.2006", "2/1/2006", "1/2/2006"}
	monthLayouts = []string{"2006-1", "Jan 2006", "January 2006"}
	clockLayouts = []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04", " 3:04PM", " 3:04 PM", " 3PM", " 3 PM"}
	zoneLayouts  = []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"}
)

// ParseAge parses an age such as "7d" or "6 months", and returns the time that long before now.
func ParseAge(text string, now time.Time) (time.Time, error) {
	p, err := parsePeriod(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), " ago"))
	if err != nil {
		return time.Time{}, err
	}
	return p.Before(now), nil
}

// Parse reads a date, a time or an age. Without a zone it means UTC, like all times in the audit record.
func Parse(typed string, now time.Time) (Span, error) {
	text := strings.Join(strings.Fields(strings.ReplaceAll(strings.ToUpper(typed), ",", " ")), " ")
	today := now.UTC().Truncate(24 * time.Hour)
	switch text {
	case "NOW":
		return Span{now, now}, nil
	case "TODAY":
		return Span{today, today.AddDate(0, 0, 1)}, nil
	case "YESTERDAY":
		return Span{today.AddDate(0, 0, -1), today}, nil
	}
	if age, err := time.ParseDuration(typed); err == nil && age > 0 {
		return Span{now.Add(-age), now.Add(-age)}, nil
	} else if at, err := ParseAge(text, now); err == nil {
		return Span{at, at}, nil
	}
	var found []Span
	try := func(layout string, months, days int) {
		if at, err := time.Parse(layout, ordinal.ReplaceAllString(text, "$1")); err == nil {
			found = append(found, Span{at.UTC(), at.UTC().AddDate(0, months, days)})
		}
	}
	for _, month := range monthLayouts {
		try(month, 1, 0)
	}
	for _, day := range dayLayouts {
		try(day, 0, 1)
		for _, clock := range clockLayouts {
			for _, zone := range zoneLayouts {
				try(day+clock+zone, 0, 0)
			}
		}
	}
	if len(found) == 0 {
		return Span{}, fmt.Errorf(`%.40q is not a date; try 2026-03-31, "31 March 2026 14:00", yesterday or 7d`, typed)
	}
	for _, other := range found {
		if other != found[0] {
			return Span{}, fmt.Errorf("%q could be %s or %s; write one of these", typed, found[0].Start.Format(time.DateOnly), other.Start.Format(time.DateOnly))
		}
	}
	return found[0], nil
}
