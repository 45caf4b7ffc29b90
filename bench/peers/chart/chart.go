// Package chart draws the plots of the docs, and writes their numbers.
package chart

import (
	"bytes"
	"errors"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Number writes a value with commas, and with fewer decimals the larger it is.
func Number(value float64) string {
	decimals := 0
	for _, below := range []float64{100, 10, 1} {
		if math.Abs(value) < below {
			decimals++
		}
	}
	return message.NewPrinter(language.English).Sprint(number.Decimal(value, number.MaxFractionDigits(decimals)))
}

// Line has a positive value for each X of its chart.
type Line struct {
	Name string
	Y    []float64
}

// Lines is a chart with two logarithmic axes.
type Lines struct {
	Title, XLabel, YLabel string
	X                     []float64
	// XNames, if set, label the values of X.
	XNames []string
	Lines  []Line
}

// Save writes the chart as SVG.
func (c Lines) Save(path string) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, c.XLabel, c.YLabel
	p.Title.Padding, p.X.Label.Padding, p.Y.Label.Padding = 8, 4, 4
	p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
	p.X.Tick.Marker, p.Y.Tick.Marker = c.xTicks(), plot.TickerFunc(yTicks)
	p.Y.Tick.Length, p.Y.Tick.Color = 10, color.Transparent
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 230}, color.Gray{Y: 230}
	p.Add(grid)
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.Padding, legend.TextStyle.Font.Size = true, true, 6, 11
	for i, line := range c.Lines {
		stroke, marks, err := c.plotters(i)
		if err != nil {
			return err
		}
		p.Add(stroke, marks)
		legend.Add(line.Name, stroke, marks)
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = p.X.Min/1.1, p.X.Max*1.1, p.Y.Min/1.3, p.Y.Max*1.3

	// The margins leave room for a viewer that has only a wider font.
	const width, height, legendWidth, margin = 720, 320, 200, 12
	svg := vgsvg.New(width, height)
	page := draw.New(svg)
	page.SetColor(color.White)
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -legendWidth-margin, margin, -margin))
	legend.Draw(draw.Crop(page, width-legendWidth, 0, 0, -3*margin))
	var file bytes.Buffer
	if _, err := svg.WriteTo(&file); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Bytes(), 0o644))
}

func (c Lines) plotters(i int) (*plotter.Line, *plotter.Scatter, error) {
	points := make(plotter.XYs, len(c.X))
	for j := range points {
		points[j] = plotter.XY{X: c.X[j], Y: c.Lines[i].Y[j]}
	}
	stroke, marks, err := plotter.NewLinePoints(points)
	if err != nil {
		return nil, nil, err
	}
	// Shapes tell the lines apart where colours do not.
	shapes := []draw.GlyphDrawer{draw.BoxGlyph{}, draw.CircleGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.CrossGlyph{}}
	colors := []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255}}
	stroke.Color, stroke.Width = colors[i%len(colors)], 1.5
	marks.Color, marks.Shape, marks.Radius = stroke.Color, shapes[i%len(shapes)], 4
	return stroke, marks, nil
}

func (c Lines) xTicks() (ticks plot.ConstantTicks) {
	for i, x := range c.X {
		ticks = append(ticks, plot.Tick{Value: x, Label: Number(x)})
		if c.XNames != nil {
			ticks[i].Label = c.XNames[i]
		}
	}
	return ticks
}

// yTicks labels the powers of ten and, if there are few, 2 and 5 times each.
func yTicks(low, high float64) (ticks []plot.Tick) {
	steps := []float64{1, 2, 5}
	if high/low > 1000 {
		steps = steps[:1]
	}
	for power := math.Pow(10, math.Floor(math.Log10(low))); power <= high; power *= 10 {
		for _, step := range steps {
			ticks = append(ticks, plot.Tick{Value: step * power, Label: Number(step * power)})
		}
	}
	return slices.DeleteFunc(ticks, func(t plot.Tick) bool { return t.Value < low || t.Value > high })
}
