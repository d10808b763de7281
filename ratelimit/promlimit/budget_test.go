package promlimit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/budget"
)

func TestEveryLimitOfABudgetIsShown(t *testing.T) {
	b, err := budget.New(budget.Config{})
	require.NoError(t, err)
	values := scrape(t, b.Pool())
	require.NotEmpty(t, values)
	for _, s := range b.Pool().Status() {
		assert.Contains(t, values, "refused_total "+s.Name)
	}
}
