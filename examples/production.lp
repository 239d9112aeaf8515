\ A week in a furniture workshop: how many of each piece to make.
Maximize
 profit: 45 chairs + 80 tables + 110 desks + 40 shelves
Subject To
 timber:    5 chairs + 20 tables + 25 desks + 15 shelves <= 800
 carpentry: 3 chairs +  4 tables +  5 desks +  2 shelves <= 240
 finishing: 1 chairs +  2 tables +  4 desks +  1 shelves <= 120
 seating:   chairs - 2 tables >= 0
Bounds
 desks <= 12
End
