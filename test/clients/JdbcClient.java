import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.OffsetDateTime;
import java.util.Arrays;

/** Uses batches and prepared statements. Arguments: a JDBC URL, then the tables. */
public final class JdbcClient {
  private static final int ROWS = 1000;
  private static final OffsetDateTime START = OffsetDateTime.parse("2026-01-01T00:00:00Z");

  /** Runs every step on each table, and throws if an answer is wrong. */
  public static void main(String[] arguments) throws SQLException {
    String url = arguments[0];
    for (String table : Arrays.copyOfRange(arguments, 1, arguments.length)) {
      try (Connection connection = DriverManager.getConnection(url);
          Connection rewriting = DriverManager.getConnection(url + "&reWriteBatchedInserts=true")) {
        insertBatch(connection, table, 0);
        insertBatch(rewriting, table, ROWS);
        updateBatch(connection, table);
        readRanges(connection, table);
      }
    }
  }

  private static void insertBatch(Connection connection, String table, int first)
      throws SQLException {
    String sql = "INSERT INTO " + table + " VALUES (?, ?, ?, ?, ?, ?)";
    try (PreparedStatement insert = connection.prepareStatement(sql)) {
      for (int id = first; id < first + ROWS; id++) {
        insert.setLong(1, id);
        insert.setInt(2, id);
        insert.setString(3, id % 7 == 0 ? null : "name " + id);
        insert.setBigDecimal(4, BigDecimal.valueOf(id, 2));
        insert.setObject(5, START.plusSeconds(id));
        insert.setBytes(6, new byte[] {0, (byte) id});
        insert.addBatch();
      }
      check(insert.executeBatch().length == ROWS, "one result for each insert");
    }
  }

  private static void updateBatch(Connection connection, String table) throws SQLException {
    String sql = "UPDATE " + table + " SET n = -n WHERE id = ?";
    try (PreparedStatement update = connection.prepareStatement(sql)) {
      for (int id = 0; id < 3 * ROWS; id++) {
        update.setInt(1, id);
        update.addBatch();
      }
      int[] counts = update.executeBatch();
      for (int id = 0; id < counts.length; id++) {
        check(counts[id] == (id < 2 * ROWS ? 1 : 0), "update count of " + id);
      }
    }
  }

  // The driver prepares on the server at the fifth run, and the server may go generic five later.
  // A fetch size inside a transaction makes the driver suspend and resume the portal.
  private static void readRanges(Connection connection, String table) throws SQLException {
    String sql = "SELECT n, amount, at FROM " + table + " WHERE id >= ? ORDER BY id LIMIT ?";
    connection.setAutoCommit(false);
    try (PreparedStatement select = connection.prepareStatement(sql)) {
      select.setFetchSize(7);
      for (int first = 0; first < ROWS; first += 50) {
        select.setLong(1, first);
        select.setInt(2, 30);
        int id = first;
        try (ResultSet rows = select.executeQuery()) {
          for (; rows.next(); id++) {
            check(rows.getInt(1) == -id, "n of " + id);
            check(rows.getBigDecimal(2).equals(BigDecimal.valueOf(id, 2)), "amount of " + id);
            check(rows.getObject(3, OffsetDateTime.class).isEqual(START.plusSeconds(id)), "time");
          }
        }
        check(id == first + 30, "number of rows from " + first);
      }
    }
    connection.commit();
  }

  private static void check(boolean holds, String what) {
    if (!holds) {
      throw new AssertionError("wrong " + what);
    }
  }
}
